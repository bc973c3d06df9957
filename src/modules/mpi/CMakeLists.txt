# FindMPI finds one MPI, and a cluster may have both kinds; so each kind is looked for by itself.
set(TB_OPENMPI_MPICC "" CACHE STRING "The compiler wrapper of the Open MPI to build a module for")
set(TB_MPICH_MPICC "" CACHE STRING "The compiler wrapper of the MPICH, Intel MPI or MVAPICH to build a module for")

# Runs a command that prints compiler flags. If those give the MPI that defines MACRO, sets
# mpi_includes and mpi_link_flags.
function(tb_probe_mpi macro)
    execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE flags RESULT_VARIABLE status ERROR_QUIET)
    if(NOT status EQUAL 0)
        return()
    endif()
    string(REGEX REPLACE "-Xlinker +" "-Wl," flags "${flags}")
    string(REGEX REPLACE "-Wl,-rpath +-Wl," "-Wl,-rpath," flags "${flags}")
    separate_arguments(flags UNIX_COMMAND "${flags}")
    set(includes ${flags})
    list(FILTER includes INCLUDE REGEX "^-I")
    list(TRANSFORM includes REPLACE "^-I" "")
    list(FILTER flags INCLUDE REGEX "^-(L|l|Wl,)")

    set(source ${CMAKE_CURRENT_BINARY_DIR}/probe.c)
    file(WRITE ${source} "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) + !${macro}; }\n")
    try_compile(fits ${CMAKE_CURRENT_BINARY_DIR}/probe ${source}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${includes}" LINK_LIBRARIES ${flags})
    if(fits)
        set(mpi_includes ${includes} PARENT_SCOPE)
        set(mpi_link_flags ${flags} PARENT_SCOPE)
    endif()
endfunction()

function(tb_add_mpi_module name macro package)
    string(TOUPPER TB_${name}_MPICC setting)
    # The mpicc on the path comes first: it is the one that `module load` chose.
    set(commands "mpicc -show" "mpicc.${name} -show"
                 "'${PKG_CONFIG_EXECUTABLE}' --cflags --libs ${package}")
    if(${setting})
        set(commands "'${${setting}}' -show")
    endif()
    foreach(command IN LISTS commands)
        separate_arguments(command UNIX_COMMAND "${command}")
        tb_probe_mpi(${macro} ${command})
        if(mpi_link_flags)
            tb_add_module(${name} mpi.c)
            target_include_directories(tb_module_${name} SYSTEM PRIVATE ${mpi_includes})
            target_link_libraries(tb_module_${name} PRIVATE ${mpi_link_flags})
            # Named as directories, they also reach the module's run-time search path.
            list(FILTER mpi_link_flags INCLUDE REGEX "^-L")
            list(TRANSFORM mpi_link_flags REPLACE "^-L" "")
            target_link_directories(tb_module_${name} PRIVATE ${mpi_link_flags})
            return()
        endif()
    endforeach()
    if(${setting})
        message(FATAL_ERROR "${setting}=${${setting}} is no working compiler wrapper of ${name}")
    endif()
    tb_skip_module(${name} "neither mpicc nor pkg-config knows it; set ${setting} to its mpicc")
endfunction()

tb_add_mpi_module(openmpi OPEN_MPI ompi-c)
tb_add_mpi_module(mpich MPICH_NUMVERSION mpich)

# The kernels are compiled ahead of time, from one source, and embedded in the GPU modules.
include_guard(GLOBAL)

option(TB_GPU_MODULES "Build the HIP and CUDA modules where their SDKs are found" ON)
set(GPU_TARGETS "$ENV{GPU_TARGETS}" CACHE STRING
    "GPUs to compile kernels for, such as gfx942;sm_100 (default: the usual ones and this machine's)")

# tb_gpu_targets(OUT PREFIX): the entries of GPU_TARGETS that start with PREFIX. Features such as
# :xnack- are dropped, since code that names none runs in every mode.
function(tb_gpu_targets out prefix)
    string(REGEX REPLACE ":[a-z]+[-+]|[\"']" "" targets "${GPU_TARGETS}")
    string(REGEX REPLACE "[ \t,;]+" ";" targets "${targets}")
    foreach(target IN LISTS targets)
        if(NOT target MATCHES "^(gfx[0-9a-f]+|sm_[0-9]+|native|all|default|)$")
            message(FATAL_ERROR "GPU_TARGETS: '${target}' is no GPU; use names like gfx942 and sm_90")
        endif()
    endforeach()
    list(FILTER targets INCLUDE REGEX "^${prefix}")
    list(REMOVE_DUPLICATES targets)
    set(${out} ${targets} PARENT_SCOPE)
endfunction()

# tb_compile_kernels(OUTPUT VOCABULARY COMPILER OPTION...). Paths are relative, so that a compiler
# cache serves every checkout.
function(tb_compile_kernels output vocabulary)
    set(directory ${PROJECT_SOURCE_DIR}/src/modules/kernels)
    file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cu ${directory}/*.cuh)
    get_filename_component(name ${output} NAME)
    add_custom_command(OUTPUT ${output}
        COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${ARGN} -std=c++17 -O3 -include ${vocabulary}
                -c kernels.cu -o ${output}
        DEPENDS ${sources} ${directory}/arguments.h ${directory}/${vocabulary}
        WORKING_DIRECTORY ${directory} COMMENT "Compiling the kernels: ${name}" VERBATIM)
endfunction()

# tb_require_gpu_module(NAME PREFIX): whoever names a GPU must not get a program that cannot use it.
function(tb_require_gpu_module name prefix)
    tb_gpu_targets(targets ${prefix})
    if(TB_GPU_MODULES AND targets AND NOT TARGET tb_module_${name})
        message(FATAL_ERROR "GPU_TARGETS names ${targets}, but the ${name} module is not built; "
                            "the summary above says why")
    endif()
endfunction()

# hipcc links the HIP runtime into everything, so a program that it built would start only where
# ROCm is installed. With CC=hipcc, the Clang behind it compiles the C, and its ROCm is the one used.

set(compiler "${CMAKE_C_COMPILER}")
if(NOT compiler)
    set(compiler "$ENV{CC}")
endif()
if(compiler MATCHES "(^|[/ ])hipcc( |$)")
    separate_arguments(hipcc UNIX_COMMAND "${compiler}")
    # With an architecture, it does not search for GPUs.
    execute_process(COMMAND ${hipcc} --offload-arch=gfx90a --version
                    OUTPUT_VARIABLE answer ERROR_VARIABLE answer RESULT_VARIABLE status)
    if(NOT answer MATCHES "InstalledDir: ([^\n]+)")
        message(FATAL_ERROR "'${compiler} --version' names no Clang (${status}):\n${answer}")
    endif()
    set(directory ${CMAKE_MATCH_1})
    string(REGEX MATCH "clang version ([0-9]+)" version "${answer}")
    find_program(TB_HIPCC_CLANG NAMES clang-${CMAKE_MATCH_1} clang
                 PATHS ${directory} NO_DEFAULT_PATH REQUIRED)
    set(CMAKE_C_COMPILER ${TB_HIPCC_CLANG} CACHE FILEPATH "C compiler" FORCE)
    message(STATUS "Compiling with the Clang behind hipcc: ${TB_HIPCC_CLANG}")
    if(NOT ROCM_PATH AND NOT DEFINED ENV{ROCM_PATH} AND directory MATCHES "/llvm/bin$")
        string(REGEX REPLACE "(/lib)?/llvm/bin$" "" root ${directory})
        set(ROCM_PATH ${root} CACHE PATH "Where ROCm is installed" FORCE)
    endif()
endif()

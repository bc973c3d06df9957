cmake_minimum_required(VERSION 3.20)
project(TransferBench VERSION 2.0.0 LANGUAGES C)

option(TB_WERROR "Treat compiler warnings as errors" OFF)
option(TB_BUILD_TESTS "Build the tests, which need cmocka and pytest" OFF)
set(TB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Compiler)
include(Modules)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_subdirectory(src)
tb_print_module_summary()

if(TB_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

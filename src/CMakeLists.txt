add_library(tb_header INTERFACE)
target_include_directories(tb_header INTERFACE header)
target_link_libraries(tb_header INTERFACE m)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS engine/*.c executors/*.c platform/*.c)
add_library(tb_library STATIC ${library_sources})
target_include_directories(tb_library PRIVATE .)
target_compile_definitions(tb_library PRIVATE TB_RELEASE="${PROJECT_VERSION}")
target_link_libraries(tb_library PUBLIC tb_header
                                 PRIVATE PkgConfig::HWLOC Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(modules)
add_subdirectory(client)

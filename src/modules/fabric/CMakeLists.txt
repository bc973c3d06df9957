pkg_check_modules(MANAGEMENT QUIET IMPORTED_TARGET libibumad libibmad libibnetdisc)
if(NOT MANAGEMENT_FOUND)
    tb_skip_module(fabric "it needs the headers of libibumad, libibmad and libibnetdisc")
    return()
endif()

tb_add_module(fabric discovery.c port.c queries.c)
target_link_libraries(tb_module_fabric PRIVATE PkgConfig::MANAGEMENT Threads::Threads)

add_library(tb_leak_shim MODULE leak_shim.c)
target_link_libraries(tb_leak_shim PRIVATE Threads::Threads)

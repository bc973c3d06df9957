# Never unloaded, so that its report comes at exit and not when a module is closed.
add_library(tb_double SHARED double.c)
target_include_directories(tb_double PUBLIC .)
target_link_libraries(tb_double PUBLIC Threads::Threads)
target_link_options(tb_double PUBLIC LINKER:-z,nodelete)

# Launchers load it too, and they have no sanitizer.
add_library(tb_keep_loaded MODULE keep_loaded.c)
target_compile_options(tb_keep_loaded PRIVATE -fno-sanitize=all)
target_link_options(tb_keep_loaded PRIVATE -fno-sanitize=all)

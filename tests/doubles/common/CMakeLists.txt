# Never unloaded, so that its report comes at exit and not when a module is closed.
add_library(tb_double SHARED double.c)
target_include_directories(tb_double PUBLIC .)
target_link_libraries(tb_double PUBLIC Threads::Threads)
target_link_options(tb_double PUBLIC LINKER:-z,nodelete)

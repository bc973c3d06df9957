# Gives the example the project's warnings and lint; the tests build it as a user would.
add_library(tb_example OBJECT ${PROJECT_SOURCE_DIR}/examples/library/bandwidth.c)
target_link_libraries(tb_example PRIVATE tb_header)

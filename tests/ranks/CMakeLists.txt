# Beside the modules, which it loads as the product does.
add_executable(ranks_driver driver.c)
set_target_properties(ranks_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(ranks_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ranks_driver PRIVATE tb_client)

# Without cmocka, so that it can be carried to a bare machine that has a GPU.
add_executable(gpu_check check.c check_model.c check_memory.c check_probes.c)
target_include_directories(gpu_check PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpu_check PRIVATE tb_library)
# Beside the modules, where it finds them.
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(made_up_survey made_up_survey.c)
target_include_directories(made_up_survey PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(made_up_survey PRIVATE tb_client tb_library)

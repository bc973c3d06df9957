add_executable(tb_fill_template fill_template.c)
target_link_libraries(tb_fill_template PRIVATE tb_client)

foreach(name TransferBench.1 completion.bash)
    set(template ${CMAKE_CURRENT_SOURCE_DIR}/${name}.in)
    add_custom_command(OUTPUT ${name} DEPENDS tb_fill_template ${template}
                       COMMAND tb_fill_template <${template} >${name}.new
                       COMMAND ${CMAKE_COMMAND} -E rename ${name}.new ${name})
endforeach()
add_custom_target(tb_manual ALL DEPENDS TransferBench.1 completion.bash)

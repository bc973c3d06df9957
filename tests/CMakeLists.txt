pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(TB_PYTEST NAMES pytest-3 pytest REQUIRED)

add_subdirectory(doubles)
add_subdirectory(fuzz)
add_subdirectory(gpu)
add_subdirectory(package)
add_subdirectory(ranks)
add_subdirectory(unit)

# Like the lab's, these judge rates on links that are paced by the clock.
set(timed_suites doubles.nicqos doubles.qualify fabric.traffic)

# One CTest entry for each pytest file, named and labelled after its directory.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(suite IN LISTS suites)
    string(REGEX REPLACE "^(.*)/test_(.*)\\.py$" "\\1.\\2" name ${suite})
    get_filename_component(tier ${suite} DIRECTORY)
    set(command ${TB_PYTEST} ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
    if(tier STREQUAL "lab" OR name IN_LIST timed_suites)
        add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-timed ${command})
        # Their rates hold only while they have the processors to themselves.
        set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    else()
        add_test(NAME ${name} COMMAND ${command})
    endif()
    set_tests_properties(${name} PROPERTIES
        LABELS ${tier} TIMEOUT 900 SKIP_RETURN_CODE 77
        ENVIRONMENT "TB_TEST_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()

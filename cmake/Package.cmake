# `cpack` in the build directory makes a .tar.gz and, where dpkg-dev is installed, a .deb.

find_program(CPACK_TB_SHLIBDEPS dpkg-shlibdeps)
set(CPACK_GENERATOR TGZ)
if(CPACK_TB_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_NAME transferbench)
set(CPACK_PACKAGE_FILE_NAME transferbench-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "TransferBench project" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "Measures one host or a cluster. GPUs need their vendor's runtime: ROCm, or
NVIDIA's driver. Whatever is missing turns off only the part that needs it.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebianDependencies.cmake)

include(CPack)

# What `cmake --install` puts in place, and the .deb that `cpack` makes of it.
if(FRESHET_SERVER)
  install(TARGETS freshet)
endif()
install(TARGETS freshet_shared freshet_static EXPORT freshet)
install(FILES client-lib/freshet.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/client-lib/freshet.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY docs/ client-lib/examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/freshet)
write_basic_package_version_file(freshet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT freshet NAMESPACE freshet:: FILE freshet-config.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/freshet-config-version.cmake DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Freshet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Live-query broker and its C client library")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Services commit facts; anyone may watch a query over them and gets the rows that came and went.")
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)

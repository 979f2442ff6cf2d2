# `cmake --install` gives the library and find_package(cube). The component "bundle" adds the
# programs and the shared libraries that a machine without our packages lacks.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cube)

set_target_properties(cube PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS cube EXPORT cube LIBRARY COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT cube NAMESPACE cube:: FILE cube-targets.cmake DESTINATION ${package_dir}
        COMPONENT library)
write_basic_package_version_file(cube-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cube-config.cmake ${PROJECT_BINARY_DIR}/cube-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)

install(TARGETS cube RUNTIME_DEPENDENCY_SET carried LIBRARY COMPONENT bundle EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET carried
        PRE_INCLUDE_REGEXES "^lib(tbb|sleef|zstd|z)\\.so" PRE_EXCLUDE_REGEXES ".*"
        LIBRARY COMPONENT bundle EXCLUDE_FROM_ALL)

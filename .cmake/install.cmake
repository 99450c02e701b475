# The installed CMake and pkg-config packages, and the Debian package that holds them.

include(CMakePackageConfigHelpers)

install(TARGETS rondo EXPORT RondoTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(layer ${rondo_layers})
  install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Rondo)
configure_file(.cmake/RondoConfig.cmake.in RondoConfig.cmake @ONLY)
write_basic_package_version_file(RondoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT RondoTargets NAMESPACE Rondo:: DESTINATION ${package_folder})
if(TARGET rondo_cuda)
  # A set of its own, so that a project without the toolkit can use the same installation.
  install(TARGETS rondo_cuda EXPORT RondoCudaTargets)
  install(EXPORT RondoCudaTargets NAMESPACE Rondo:: DESTINATION ${package_folder})
endif()
install(FILES ${PROJECT_BINARY_DIR}/RondoConfig.cmake ${PROJECT_BINARY_DIR}/RondoConfigVersion.cmake
  DESTINATION ${package_folder})

# Its paths are relative to itself, so that an installation can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pc_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
list(TRANSFORM RONDO_ASIO_DEFINITIONS PREPEND -D OUTPUT_VARIABLE pc_flags)
get_target_property(boost_folder Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
list(APPEND pc_flags -I${boost_folder})
list(JOIN pc_flags " " pc_flags)
configure_file(.cmake/rondo.pc.in rondo.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rondo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Rondo developers")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  # The tools' shared libraries are found by dpkg-shlibdeps; these are what linking the static library takes.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev, libfmt-dev, libhwy-dev, libspdlog-dev, libssl-dev")
  include(CPack)
endif()

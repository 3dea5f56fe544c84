# Every layout has bin/, lib/ and share/ under one prefix. In a wheel, that prefix is the Python package itself.
include(CMakePackageConfigHelpers)

set(installed_programs stepscope)
if(STEPSCOPE_VIEWER)
  list(APPEND installed_programs stepscope-viewer)
  install(FILES resources/desktop/stepscope.desktop DESTINATION share/applications)
  install(FILES resources/desktop/stepscope.xml DESTINATION share/mime/packages)
  install(FILES resources/icons/stepscope.svg DESTINATION share/icons/hicolor/scalable/apps)
endif()
install(TARGETS ${installed_programs} DESTINATION bin)
set(installed_binaries ${installed_programs})

if(STEPSCOPE_CAPTURE)
  install(TARGETS stepscope_core DESTINATION lib)
  list(APPEND installed_binaries stepscope_core)

  # The shim goes out as source, since it must be compiled against the user's torch.
  file(GLOB_RECURSE shim_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    capture/torch/* capture/torch_cuda/* capture/recorder/abi*.h)
  foreach(file IN LISTS shim_files ITEMS cmake/torch.cmake capture/recorder/address_map.h capture/recorder/nursery.h
      model/format/ids.h model/format/names.h)
    configure_file(${file} share/stepscope/shim/${file} COPYONLY)
    cmake_path(GET file PARENT_PATH folder)
    install(FILES ${file} DESTINATION share/stepscope/shim/${folder})
  endforeach()
  install(FILES cmake/shim_project.cmake DESTINATION share/stepscope/shim RENAME CMakeLists.txt)
  write_basic_package_version_file(package/StepscopeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/StepscopeConfig.cmake ${PROJECT_BINARY_DIR}/package/StepscopeConfigVersion.cmake
    DESTINATION lib/cmake/Stepscope)
endif()

if(STEPSCOPE_PACKAGE)
  if(SKBUILD)
    set(package_folder .)
    set_target_properties(stepscope_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  else()
    set(package_folder lib/stepscope/python/stepscope)
    set_target_properties(stepscope_native PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  endif()
  install(DIRECTORY capture/python/stepscope/ DESTINATION ${package_folder} PATTERN __pycache__ EXCLUDE)
  install(TARGETS stepscope_native DESTINATION ${package_folder})
  list(APPEND installed_binaries stepscope_native)
endif()

set_target_properties(${installed_binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  # The C++ library of the machine that runs a wheel may be older than its compiler's.
  foreach(binary IN LISTS installed_binaries)
    target_link_options(${binary} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endforeach()
endif()

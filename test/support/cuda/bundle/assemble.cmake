# cmake -DFOLDER=... -DPROGRAMS=... -DSUITES=... -DSTRIP=... -P assemble.cmake

file(REMOVE_RECURSE ${FOLDER})
file(COPY ${PROGRAMS} DESTINATION ${FOLDER}/libexec)
foreach(program ${PROGRAMS})
  cmake_path(GET program FILENAME name)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/launch ${FOLDER}/bin/${name} COPYONLY)
endforeach()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${PROGRAMS} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^libcuda\\.so" "^ld-linux")
# The driver needs the rest of glibc, whose parts must all be of one version.
set(libc ${libraries})
list(FILTER libc INCLUDE REGEX "/libc\\.so")
cmake_path(GET libc PARENT_PATH system)
file(GLOB glibc ${system}/ld-linux*.so.* ${system}/libdl.so.* ${system}/libpthread.so.* ${system}/librt.so.*)
list(APPEND libraries ${glibc})
file(COPY ${libraries} DESTINATION ${FOLDER}/lib FOLLOW_SYMLINK_CHAIN)
file(GLOB binaries ${FOLDER}/libexec/* ${FOLDER}/lib/*)
execute_process(COMMAND ${STRIP} --strip-unneeded ${binaries} COMMAND_ERROR_IS_FATAL ANY)

# For programs of the machine's own, such as Python, which must keep its C and C++ libraries and its OpenSSL.
file(GLOB names RELATIVE ${FOLDER}/lib ${FOLDER}/lib/*)
list(FILTER names EXCLUDE REGEX "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|crypto|ssl))\\.so")
file(MAKE_DIRECTORY ${FOLDER}/preload)
foreach(name ${names})
  file(CREATE_LINK ../lib/${name} ${FOLDER}/preload/${name} SYMBOLIC)
endforeach()

list(JOIN SUITES "\n" lines)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/run ${CMAKE_CURRENT_LIST_DIR}/report.awk ${CMAKE_CURRENT_LIST_DIR}/torch_job.py
  DESTINATION ${FOLDER})
# Written last, since the build takes it for the sign that all is there.
file(WRITE ${FOLDER}/suites "${lines}\n")

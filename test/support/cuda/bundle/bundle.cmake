# rondo_gpu_bundle makes <build>/gpu-bundle/, from the global properties rondo_gpu_programs (targets) and
# rondo_gpu_suites ("PROGRAM SUITE", or just "PROGRAM" for one that takes no arguments).

set(rondo_bundle_sources ${CMAKE_CURRENT_LIST_DIR})

foreach(name baselines probes)
  add_executable(rondo_gpu_${name} ${rondo_bundle_sources}/${name}.cpp)
  set_target_properties(rondo_gpu_${name} PROPERTIES OUTPUT_NAME ${name})
  target_include_directories(rondo_gpu_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(rondo_gpu_${name} PRIVATE rondo_cuda fmt::fmt)
  rondo_configure(rondo_gpu_${name})
endforeach()

foreach(program rondo_gpu_baselines rondo-perf)
  add_executable(${program}-emulated $<TARGET_OBJECTS:${program}>)
  set_target_properties(${program}-emulated PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${program}-emulated PRIVATE rondo_emulated_cuda fmt::fmt)
  add_dependencies(${program}-emulated ${program})
endforeach()

rondo_add_test(cuda/perf_test bash ${rondo_bundle_sources}/perf_test.sh
  $<TARGET_FILE:rondo-run> $<TARGET_FILE:rondo-perf-emulated>)
rondo_add_test(cuda/bundle_test bash ${rondo_bundle_sources}/bundle_test.sh ${PROJECT_BINARY_DIR}/gpu-bundle
  $<TARGET_FILE:cuda_tests> $<TARGET_FILE:rondo-perf-emulated> $<TARGET_FILE:rondo_gpu_baselines-emulated>)

function(rondo_add_gpu_bundle)
  get_property(programs GLOBAL PROPERTY rondo_gpu_programs)
  get_property(suites GLOBAL PROPERTY rondo_gpu_suites)
  list(APPEND programs rondo-run rondo-perf rondo_gpu_baselines rondo_gpu_probes)
  list(TRANSFORM programs REPLACE "^.+$" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
  set(folder ${PROJECT_BINARY_DIR}/gpu-bundle)
  set(scripts assemble.cmake launch run report.awk torch_job.py)
  list(TRANSFORM scripts PREPEND ${rondo_bundle_sources}/)
  add_custom_command(OUTPUT ${folder}/suites DEPENDS ${programs} ${scripts} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} "-DPROGRAMS=${files}" "-DSUITES=${suites}" -DSTRIP=${CMAKE_STRIP}
      -P ${rondo_bundle_sources}/assemble.cmake)
  add_custom_target(rondo_gpu_bundle ALL DEPENDS ${folder}/suites)
endfunction()

# The apps' tests are yet to be declared.
cmake_language(DEFER CALL rondo_add_gpu_bundle)

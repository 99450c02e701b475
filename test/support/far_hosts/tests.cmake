add_executable(far_router ${CMAKE_CURRENT_LIST_DIR}/router.cpp)
rondo_configure(far_router)

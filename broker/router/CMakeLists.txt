if(NOT TARGET freshet_store)
  add_library(freshet_store STATIC)
  target_link_libraries(freshet_store PUBLIC freshet_proto PkgConfig::lmdb)
endif()
target_sources(freshet_store PRIVATE ${PROJECT_SOURCE_DIR}/store/update_log.c)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_router STATIC ${sources})
target_link_libraries(freshet_router PUBLIC freshet_store PkgConfig::libczmq PkgConfig::libjwt)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_store STATIC ${sources})
target_link_libraries(freshet_store PUBLIC freshet_proto PkgConfig::lmdb)

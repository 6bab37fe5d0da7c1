file(GLOB datalog CONFIGURE_DEPENDS datalog/*.c)
add_library(freshet_datalog STATIC ${datalog})
target_link_libraries(freshet_datalog PUBLIC freshet_store PkgConfig::gmp)

file(GLOB worker CONFIGURE_DEPENDS *.c views/*.c)
add_library(freshet_worker STATIC ${worker})
target_link_libraries(freshet_worker PUBLIC freshet_datalog PkgConfig::libczmq)

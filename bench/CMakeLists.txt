foreach(package sqlite3 libpq)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()
execute_process(COMMAND pg_config --bindir OUTPUT_VARIABLE postgres_programs
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(freshet-slow-sync SHARED slow_sync.c)
set_target_properties(freshet-slow-sync PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.c peers/*.c)
add_executable(freshet-bench ${sources})
target_compile_definitions(freshet-bench PRIVATE POSTGRES_PROGRAMS="${postgres_programs}")
target_link_libraries(freshet-bench PRIVATE freshet_client freshet_base PkgConfig::sqlite3
                      PkgConfig::libpq PkgConfig::libevent PkgConfig::libjwt csv)
add_dependencies(freshet-bench freshet-slow-sync)

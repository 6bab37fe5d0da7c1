file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)

# All but main(), so that tests can link the parts.
add_library(freshet_cli STATIC ${sources})
target_link_libraries(freshet_cli PUBLIC freshet_client freshet_gateway freshet_router freshet_journal freshet_worker team_tasks csv PkgConfig::libpq)

add_executable(freshet main.c)
target_link_libraries(freshet PRIVATE freshet_cli)
target_link_options(freshet PRIVATE ${whole_program})

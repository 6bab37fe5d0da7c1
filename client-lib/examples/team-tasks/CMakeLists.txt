add_library(team_tasks STATIC team_tasks.c writes.c workspace.c)
target_link_libraries(team_tasks PUBLIC freshet_http)

file(GLOB files CONFIGURE_DEPENDS public/*)
embed_files(team_tasks team_tasks_files ${files} ${PROJECT_SOURCE_DIR}/client-lib/js/freshet.js)

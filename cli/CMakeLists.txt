room(PUBLIC command.h terminal.h
     USES client-lib client-lib/connection client-lib/link client-lib/common store/admin access access/listener replication worker broker/journal
       broker/router broker/gateway/http broker/gateway examples/team-tasks connectors/postgres
       connectors/import)

add_executable(freshet main.c)
target_link_libraries(freshet PRIVATE freshet_cli)
target_link_options(freshet PRIVATE ${whole_program})

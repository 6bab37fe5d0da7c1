room(PUBLIC team_tasks.h
     USES broker/gateway/http client-lib client-lib/common)

file(GLOB files CONFIGURE_DEPENDS public/*)
embed_files(freshet_examples_team_tasks team_tasks_files ${files}
            ${PROJECT_SOURCE_DIR}/client-lib/js/freshet.js)

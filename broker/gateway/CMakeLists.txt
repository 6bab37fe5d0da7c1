room(PUBLIC gateway.h
     USES client-lib/events broker/gateway/http)

# These are served to anyone, from the root.
file(GLOB files CONFIGURE_DEPENDS public/* dashboard/*)
embed_files(freshet_broker_gateway gateway_files ${files} ${PROJECT_SOURCE_DIR}/client-lib/js/freshet.js)

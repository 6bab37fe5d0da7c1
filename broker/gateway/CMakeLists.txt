room(PUBLIC gateway.h
     USES broker/gateway/leases broker/gateway/routes broker/gateway/streams)

# These are served to anyone, from the root.
file(GLOB files CONFIGURE_DEPENDS public/* dashboard/*.css dashboard/*.html dashboard/*.js
     dashboard/*.svg)
embed_files(freshet_broker_gateway gateway_files ${files} ${PROJECT_SOURCE_DIR}/client-lib/js/freshet.js)

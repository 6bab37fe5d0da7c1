room(PUBLIC fanout.h function_view.h lag.h topic.h
     USES store/updates broker/router/common broker/router/placement broker/router/tenants
          broker/router/session)

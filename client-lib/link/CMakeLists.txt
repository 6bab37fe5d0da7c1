room(PUBLIC creds.h link.h poller.h
     USES client-lib/common)

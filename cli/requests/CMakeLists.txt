# The commands that turn a stream of JSON documents into requests: commit, query, explain, watch.
room(USES cli/command cli/output client-lib client-lib/common)

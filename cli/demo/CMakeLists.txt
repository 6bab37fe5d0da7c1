# `freshet demo`.
room(USES broker/gateway/http cli/command cli/output examples/team-tasks)

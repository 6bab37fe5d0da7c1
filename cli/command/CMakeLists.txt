# How a subcommand is declared, parsed and connected, and how text is made safe for a terminal.
room(PUBLIC command.h terminal.h
     USES client-lib client-lib/common)

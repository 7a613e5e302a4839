/* The commands of protocol/commands.h that no other folder can define, since they name every tier. */
#pragma once

int supervisor_main(int argc, char **argv);
int agent_main(int argc, char **argv);
int spawner_main(int argc, char **argv);

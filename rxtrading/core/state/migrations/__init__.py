"""Migrations: functions that bring what an earlier release stored up to the current version.

Sources, operators and indicators know only their newest state. The first release is commit
3ee00f2 and the second is daeaf1d, and `tests/released` holds what each of them stored.

| Module       | Migrates                                                              |
|--------------|-----------------------------------------------------------------------|
| `calls`      | The text of the call that saved state belongs to                      |
| `classes`    | The names of our classes                                              |
| `parts`      | The state of sources and operators, by the public name of the call    |
| `event_time` | The state of `windows` and `reorder`, which had objects for each key  |
| `indicators` | The order in which the steps of an indicator's graph are saved        |
| `steps`      | The state of single steps of the built-in indicators                  |

The checkpoint file and the sector baseline are still at version 1, and need no migration.

Old data does not always say enough, so a migration is also given the part or graph that is about
to be restored. Those come from higher layers, and are typed `Any` here.
"""

from rxtrading.core.state.migrations import classes as classes  # registers their names

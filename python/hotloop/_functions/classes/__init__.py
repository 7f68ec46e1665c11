"""Classes in compiled code. The compiler knows their fields, and asks this package for the rest.

| Module | Job |
|---|---|
| `structs` | Answers the extension's questions about any nominal type |
| `members` | Finds methods and properties, and writes the functions that construct and assign |
| `hints` | Turns annotations into types |
| `jitted`, `stored` | `jitclass`, and the pickles of its classes and of all shared structs |
| `plain`, `dataclass_methods` | Dataclasses and other classes that are not decorated |
| `models`, `boxing` | Types with a registered data model, and their `box` and `unbox` |
"""

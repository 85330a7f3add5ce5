"""The names that earlier releases gave to our classes in saved state."""

RENAMED = {
    "rxtrading.model.answers:Request": "Request",
    "rxtrading.model.answers:Answer": "Answer",
    "rxtrading.model.health:Health": "Health",
    "rxtrading.challenger.score:Score": "Score",
}
"""Those that were saved under the path of their module, with their names now."""

RETIRED = ("Sum", "Moments", "Covariance", "Ramp", "Extreme", "Ranks", "WindowContents")
"""Those that only state of version 1 holds. Each is read as a bare object with its attributes."""

"""The names that earlier releases gave to our classes in saved state."""

from rxtrading.core.state.plain import renamed_classes, saved_as

renamed_classes |= {
    "rxtrading.model.answers:Request": "Request",
    "rxtrading.model.answers:Answer": "Answer",
    "rxtrading.model.health:Health": "Health",
    "rxtrading.challenger.score:Score": "Score",
}

# Only released state holds these. Each is read as a bare object with its attributes.
_STEPS = "Sum", "Moments", "Covariance", "Ramp", "Extreme", "Ranks"
for name in (*_STEPS, "WindowContents", "Timeframe", "WindowTrack", "OpenWindow", "Panes", "Held"):
    saved_as(name)(type(name, (), {}))

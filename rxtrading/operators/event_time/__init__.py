"""Event time: zones and trading days, and stages that hold events until their time has come."""

"""Sector alerts: FIX orders, the GICS map, and what is normal for each sector."""

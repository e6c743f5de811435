"""Where runs come from. A source knows its own format and nothing about attributes."""

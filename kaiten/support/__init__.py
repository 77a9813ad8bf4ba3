"""Small tools that know nothing of the tape, and that any part of kaiten may use."""

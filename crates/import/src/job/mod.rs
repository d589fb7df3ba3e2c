//! Jobs, from flopcast's own files and from other tools' settings.

//! Reports on searches and scaling curves.

//! Fitting shared by the programs that refit flopcast's constants.

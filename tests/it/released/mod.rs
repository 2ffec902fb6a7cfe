//! What commit `2d05e7f` released, which every later version keeps.

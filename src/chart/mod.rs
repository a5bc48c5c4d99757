//! Plots as SVG, for the portal and for pages that stand alone.

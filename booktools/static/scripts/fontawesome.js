// Replaces the theme's file of this name: 1.5 MB of script that redraws the icons of its own font as SVG.

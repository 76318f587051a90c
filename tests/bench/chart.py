"""The comparison as an SVG: a panel of bars for each workload and protocol."""

_ROW, _PANEL, _NAMES, _BARS = 17, 390, 110, 215


def chart(panels, ours):
    """`panels` is a list of rows, each a list of (title, {contender: figure})."""
    height = _ROW * (len(panels[0][0][1]) + 2)
    shapes = []
    for down, row in enumerate(panels):
        for across, (title, figures) in enumerate(row):
            x, y = 12 + across * _PANEL, 24 + down * height
            shapes.append(f'<text x="{x}" y="{y}" font-weight="bold">{title}</text>')
            for name, figure in figures.items():
                y += _ROW
                width = max(1, round(_BARS * figure / max(figures.values())))
                fill = "#0b6bcb" if name == ours else "#a9b1ba"
                shapes.append(
                    f'<text x="{x}" y="{y}">{name}</text>'
                    f'<rect x="{x + _NAMES}" y="{y - 11}" width="{width}" height="13"'
                    f' fill="{fill}"/><text x="{x + _NAMES + width + 5}" y="{y}">'
                    f"{spelled(figure)}</text>"
                )
    size = f'width="{_PANEL * len(panels[0])}" height="{height * len(panels) + 8}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}'
            ' font-family="sans-serif" font-size="12" fill="#1c2128">',
            f'<rect {size} fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def spelled(figure):
    if isinstance(figure, str):
        return figure
    return f"{figure:,.0f}" if figure >= 100 or isinstance(figure, int) else f"{figure:.3g}"

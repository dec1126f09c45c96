import re
from itertools import pairwise

from eigentrim.report.charts import Axis, Series, chart


def test_close_sizes_do_not_overprint_on_the_axis():
    sizes = [8, 128, 132, 136, 1024, 1040]
    svg = chart([Series("a", sizes, range(6))], Axis("bytes", log=True), Axis("quality"))
    ticks = [(float(x), text) for x, text in re.findall(r'x="([\d.]+)" y="308.0".*?>(.*?)<', svg)]
    assert [text for _, text in ticks] == ["8", "128", "1,024"]
    assert all(b - a > 40 for (a, _), (b, _) in pairwise(ticks))

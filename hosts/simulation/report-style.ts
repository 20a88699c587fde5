import { html } from "./markup.ts"

export const REPORT_STYLE = html`<style>
:root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#171b22;--soft:#5a6372;--line:#e2e5ea;--ghost:#cfd5de;
--good:#146c43;--good-bg:#e3f5ea;--bad:#b3261e;--bad-bg:#fdeae8;--note-bg:#fff4d6}
@media(prefers-color-scheme:dark){:root{--page:#0f1217;--card:#181c23;--ink:#e9ecf1;--soft:#9aa4b4;--line:#2a303b;--ghost:#454e5e;
--good:#79dba3;--good-bg:#12291d;--bad:#ff9d94;--bad-bg:#381715;--note-bg:#332a10}}
*{box-sizing:border-box}
body{margin:0;background:var(--page);color:var(--ink);font:15px/1.5 system-ui,sans-serif}
main{max-width:1080px;margin:auto;padding:36px 20px 56px}
h1{margin:2px 0;font-size:28px;line-height:1.2;letter-spacing:-.02em}
h1,figcaption,.banner,.legend{overflow-wrap:anywhere}
h2{margin:36px 0 12px;font-size:18px}
p{margin:0 0 12px}
.soft,dt,th,.legend,.plot,dd small{color:var(--soft)}
.brand{margin:0;font-size:12px;font-weight:600;letter-spacing:.08em;text-transform:uppercase}
.banner{margin:16px 0;padding:10px 16px;border-radius:10px;background:var(--note-bg)}
.kept{background:var(--good-bg);color:var(--good)}
.broken{background:var(--bad-bg);color:var(--bad)}
dl,.multiples{display:grid;gap:12px;margin:0}
dl{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}
.multiples{grid-template-columns:repeat(auto-fill,minmax(min(300px,100%),1fr))}
dl>div,figure,.table{margin:0;padding:16px 18px;background:var(--card);border:1px solid var(--line);border-radius:12px;break-inside:avoid}
dd{margin:0;font-size:24px;font-weight:650;letter-spacing:-.02em}
dd small{display:block;font-size:13px;font-weight:400;letter-spacing:0}
figcaption{font-weight:600}
.legend{display:flex;flex-wrap:wrap;gap:2px 16px;margin:4px 0 0;padding:0;list-style:none;font-size:13px}
.legend b{color:var(--ink);font-weight:550}
.legend i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:3px;background:var(--colour)}
.plot{position:relative;height:150px;margin:22px 0 22px 44px;font-size:12px}
.stack .plot{height:280px}
.overlay .plot{height:110px}
.plot>*{position:absolute}
.plot svg{width:100%;height:100%}
.plot path{fill:var(--colour)}
.y{left:0;right:0;border-top:1px solid var(--line)}
.y span{position:absolute;right:100%;padding-right:8px;transform:translateY(-55%)}
.x{top:100%;padding:4px 0 0 4px;border-left:1px solid var(--line);white-space:nowrap}
.c0{--colour:#3b7ddd}.c1{--colour:#e8913a}.c2{--colour:#2aa88c}.c3{--colour:#dc5a6b}.c4{--colour:#9470d8}.c5{--colour:#d9bb3f}.c6{--colour:#5cc0e0}
.rest{--colour:#8590a0}.ghost{--colour:var(--ghost)}
.table{padding-block:6px;overflow-x:auto}
table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:8px 0 8px 18px;text-align:right;white-space:nowrap}
tr>:first-child{padding-left:0}
th{font-size:13px;font-weight:500}
td{border-top:1px solid var(--line)}
.text{text-align:left}
tfoot{font-weight:650}
.table+p{margin-top:8px;font-size:13px}
.rules{margin:0;padding-left:20px}
</style>`
